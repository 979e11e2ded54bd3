<annotation><filename>birch.png</filename><size><width>64</width><height>64</height></size>
<object><name>disc</name><bndbox><xmin>4</xmin><ymin>11</ymin><xmax>25</xmax><ymax>32</ymax></bndbox></object>
<object><name>square</name><bndbox><xmin>39</xmin><ymin>27</ymin><xmax>60</xmax><ymax>48</ymax></bndbox></object>
</annotation>
