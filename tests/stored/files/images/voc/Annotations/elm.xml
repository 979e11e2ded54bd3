<annotation><filename>elm.png</filename><size><width>64</width><height>64</height></size>
<object><name>square</name><bndbox><xmin>5</xmin><ymin>32</ymin><xmax>30</xmax><ymax>57</ymax></bndbox></object>
<object><name>disc</name><bndbox><xmin>34</xmin><ymin>32</ymin><xmax>56</xmax><ymax>54</ymax></bndbox></object>
</annotation>
