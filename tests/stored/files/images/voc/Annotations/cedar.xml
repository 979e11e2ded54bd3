<annotation><filename>cedar.png</filename><size><width>64</width><height>64</height></size>
<object><name>disc</name><bndbox><xmin>6</xmin><ymin>13</ymin><xmax>23</xmax><ymax>30</ymax></bndbox></object>
<object><name>square</name><bndbox><xmin>34</xmin><ymin>21</ymin><xmax>59</xmax><ymax>46</ymax></bndbox></object>
</annotation>
